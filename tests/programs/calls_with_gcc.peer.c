#define PEER
#include "program.c"
