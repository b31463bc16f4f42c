# shellcheck shell=sh
# Goes before a user's build command. Each C or C++ compiler that the command calls by name then also
# adds the listing of what it compiled to $OUT.s, to be screened as that of a plain source file is.
mkdir "$OUT.compilers" && : >"$OUT.s" || exit
cat >"$OUT.compilers/list" <<'END'
#!/bin/sh
here=${0%/*}
PATH=$(printf %s "$PATH" | sed "s|$here:||g")
"${0##*/}" "$@" || exit
sources= skip=
for word; do
    shift
    [ -z "$skip" ] || { skip=; continue; }
    case $word in
        -E | -M | -MM) exit 0 ;;
        -o | -MF | -MT | -MQ) skip=yes ;;
        -o* | -c | -S | -MD | -MMD | -MP | -Werror* | -Wp,-M*) ;;
        -*) set -- "$@" "$word" ;;
        *.c | *.i | *.cc | *.cpp | *.cxx | *.C | *.ii) sources="$sources$word
" ;;
        *.o | *.obj | *.a | *.so | *.s | *.S) ;;
        *) set -- "$@" "$word" ;;
    esac
done
printf %s "$sources" | while IFS= read -r source; do
    "${0##*/}" "$@" -O0 -w -fno-lto -S "$source" -o "$here/$$.s" && cat "$here/$$.s" >>"${here%.compilers}.s"
done 2>/dev/null
exit 0
END
chmod +x "$OUT.compilers/list"
for folder in $(printf %s "$PATH" | tr : ' '); do
    for compiler in "$folder"/*cc "$folder"/*gcc-[0-9]* "$folder"/*++ "$folder"/*++-[0-9]* "$folder"/clang "$folder"/clang-[0-9]*; do
        case ${compiler##*/} in
            cc | *gcc | *gcc-* | *++ | *++-* | clang | clang-*) [ ! -x "$compiler" ] || ln -sf list "$OUT.compilers/${compiler##*/}" ;;
        esac
    done
done
PATH=$OUT.compilers:$PATH
