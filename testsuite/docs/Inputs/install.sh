# What the page's `make install` does.
if [ "${BUILD##*/}" != release ]; then
    echo "skipped: only the release build is installed"
    exit 77
fi
make -s -C "$ROOT" install PREFIX="$HOME/.local" >/dev/null
