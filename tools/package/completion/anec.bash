# Completion of anec, anert and anelm for bash. The program supplies the words.
_anec() {
    # Bash splits --flag=value into three words, and replaces only the last.
    local words=() i word before=
    for ((i = 1; i <= COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if ((i > 1)) && [[ $word == = || ${COMP_WORDS[i - 1]} == = ]]; then
            before=${words[${#words[@]} - 1]}
            [[ $word != = ]] || before+='='
            words[${#words[@]} - 1]+=$word
        else
            before=
            words+=("$word")
        fi
    done
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        COMPREPLY+=("${word#"$before"}")
    done < <("${1/#\~/$HOME}" --complete "${words[@]}" 2>/dev/null)
}
complete -o default -F _anec anec anert anelm
