" GObject introspection files have the same suffix, and are XML.
autocmd BufNewFile,BufRead *.gir if getline(1) !~# '^\s*<' | setlocal filetype=gir | endif
