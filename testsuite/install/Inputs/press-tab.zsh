# Types $1 and a tab into an interactive zsh that takes its completions from this folder, and saves
# what the line became in the file `line`.
zmodload zsh/zpty
zpty shell 'TERM=dumb zsh -f -i' || exit 77
zpty -w shell 'fpath=($PWD $fpath); autoload -U compinit; compinit -u -D; bindkey -e'
zpty -w shell 'save() { print -r -- $BUFFER >line; exit }; zle -N save; bindkey "^G" save'
zpty -w shell 'PS1="read""y> "'
zpty -r shell output '*ready> *'
zpty -w -n shell "$1"$'\t\C-g'
zpty -r shell >/dev/null
zpty -d shell
