// MIOpenDriver links to rocRAND, and fills its inputs on the host unless asked otherwise. Every call fails.
enum { NOT_CREATED = 101 };

int rocrand_create_generator(void) { return NOT_CREATED; }
int rocrand_destroy_generator(void) { return NOT_CREATED; }
int rocrand_generate_uniform(void) { return NOT_CREATED; }
int rocrand_generate_uniform_double(void) { return NOT_CREATED; }
int rocrand_generate_uniform_half(void) { return NOT_CREATED; }
int rocrand_set_offset(void) { return NOT_CREATED; }
int rocrand_set_ordering(void) { return NOT_CREATED; }
int rocrand_set_seed(void) { return NOT_CREATED; }
