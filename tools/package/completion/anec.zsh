#compdef anec anert anelm
# Completion for zsh. The program supplies the words.
local -a offers
offers=(${(f)"$(${~${(Q)words[1]}} --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
if (( $#offers )); then
    offers=("${(@)offers/$'\t'/:}")
    _describe "${words[1]:t}" offers
else
    compset -P '--[^=]#='
    _files
fi
