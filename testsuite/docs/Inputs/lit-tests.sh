# Debian keeps lit off the PATH.
lit() {
    found=$("$ROOT/tools/setup/locate" lit)
    if [[ $found == *.py ]]; then "$PYTHON" "$found" "$@"; else "$found" "$@"; fi
}
