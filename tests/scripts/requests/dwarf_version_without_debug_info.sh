# An unsupported DWARF version is no reason to fall back if -g0 disables debug info.
echo 'int value;' >unit.c
ecsel-cc -gdwarf-3 -g0 -c unit.c
is_ours unit.o
fails ecsel-cc -gdwarf-3 -c unit.c
grep -F -e -gdwarf-3 errors
