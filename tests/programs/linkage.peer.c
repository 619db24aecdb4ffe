int tentative[9];
extern int hidden;
extern __thread int counter;
int protected_function(void), weak_alias(int);

int overridden(void) { return 100; }
int peer_sum(void) { return tentative[4] + tentative[8] + hidden + counter + protected_function() + weak_alias(0); }
