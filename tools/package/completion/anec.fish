# Completion for fish, of the program that this file is named after. The program supplies the words.
function __anec_complete
    set -l words (commandline --cut-at-cursor --current-process --tokenize)
    set -l typed (commandline --cut-at-cursor --current-token)
    set -l offers ($words[1] --complete $words[2..] "$typed" 2>/dev/null)
    if set -q offers[1]
        printf '%s\n' $offers
    else
        __fish_complete_path "$typed" ''
    end
end
complete -c (basename (status filename) .fish) --no-files --arguments '(__anec_complete)'
