# shellcheck shell=sh
# Goes before a user's build command. Each C or C++ compiler that the command starts, by whatever path, then also
# adds the listing of what it compiled to $OUT.s, to be screened as that of a plain source file is.
mkdir "$OUT.compilers" && : >"$OUT.s" || exit
cat >"$OUT.compilers/list" <<'END'
here=${0%/*} compiler=$1
shift
"$compiler" "$@" || exit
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
    "$compiler" "$@" -O0 -w -fno-lto -S "$source" -o "$here/$$.s" && cat "$here/$$.s" >>"${here%.compilers}.s"
done 2>/dev/null
exit 0
END
# A library that every process loads, and that turns a compiler into the script above.
cat >"$OUT.compilers/divert.c" <<'END'
long readlink(const char *, char *, unsigned long);
unsigned long getauxval(unsigned long);
int fnmatch(const char *, const char *, int), unsetenv(const char *), execv(const char *, const char *const *);
enum { AT_EXECFN = 31 };
static const char *const compilers[] = {"cc", "*gcc", "*gcc-[0-9]*", "*++", "*++-[0-9]*", "clang", "clang-[0-9]*", 0};

__attribute__((constructor)) static void divert(int count, char **words) {
    static char path[4096];
    const char *name = path, *script[count + 3];
    for (long at = 0, end = readlink("/proc/self/exe", path, sizeof path - 1); at < end; at++)
        if (path[at] == '/') name = path + at + 1;
    for (const char *const *compiler = compilers; *compiler; compiler++) {
        if (fnmatch(*compiler, name, 0)) continue;
        script[0] = "sh", script[1] = LIST, script[2] = (const char *)getauxval(AT_EXECFN);
        for (int at = 1; at <= count; at++) script[at + 2] = words[at];
        unsetenv("LD_PRELOAD");
        execv("/bin/sh", script);
    }
}
END
if compiler=$(command -v cc || command -v gcc || command -v clang); then
    "$compiler" -shared -fPIC -nostdlib -fno-stack-protector -DLIST="\"$OUT.compilers/list\"" "$OUT.compilers/divert.c" \
        -o "$OUT.compilers/divert.so" || exit
    export LD_PRELOAD="$OUT.compilers/divert.so"
fi
