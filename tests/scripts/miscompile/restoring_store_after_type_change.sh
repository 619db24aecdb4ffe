# A store that restores an int is kept after placement new has put a float in its storage.
cat >restore.cpp <<'END'
#include <new>
#include <stdlib.h>
__attribute__((noinline)) int *borrow_storage(int *object, void *storage) {
    int saved = *object;
    new (storage) float(3.0f);
    return new (object) int(saved);
}
int main() {
    void *volatile storage = malloc(sizeof(int));
    return *borrow_storage(new (storage) int(7), storage) != 7;
}
END
ecsel-c++ -O2 restore.cpp -o restore
./restore
