/* Sixteen bytes at a time are masked with the secret, and their two halves multiplied. Both factors
 * are masked, since whoever could make one of them zero would erase all that came before. */
#include "cachetail/base/hash.h"

static uint64_t secret[4];

/* Multiplies into 128 bits, and folds them into 64. */
static inline uint64_t mix(uint64_t a, uint64_t b)
{
#ifdef __SIZEOF_INT128__
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    /* Near enough: the carries into the upper half are left out. */
    uint64_t upper =
        (a >> 32) * (b >> 32) + ((a >> 32) * (uint32_t)b >> 32) + ((uint32_t)a * (b >> 32) >> 32);
    return a * b ^ upper;
#endif
}

static inline uint64_t read_word(const uint8_t *at, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, at, size);
    return word;
}

uint64_t bytes_hash(Bytes bytes)
{
    const uint8_t *at = bytes.data;
    size_t left = bytes.len;
    uint64_t state = secret[0];
    for (; left > 16; at += 16, left -= 16)
        state = mix(read_word(at, 8) ^ secret[1], read_word(at + 8, 8) ^ state) + secret[0];

    /* The two reads may overlap. Between them they cover all that is left. */
    uint64_t head = 0, tail = 0;
    if (left >= 8) {
        head = read_word(at, 8);
        tail = read_word(at + left - 8, 8);
    } else if (left >= 4) {
        head = read_word(at, 4);
        tail = read_word(at + left - 4, 4);
    } else if (left > 0) {
        head = at[0] << 8 | at[left / 2];
        tail = at[left - 1];
    }
    state = mix(head ^ secret[1], tail ^ state);
    return mix(state ^ secret[2], bytes.len ^ secret[3]);
}

static void draw_secret(GRand *chance)
{
    for (size_t i = 0; i < G_N_ELEMENTS(secret); i++) {
        uint64_t high = g_rand_int(chance);
        secret[i] = high << 32 | g_rand_int(chance);
    }
    g_rand_free(chance);
}

/* Before main(), so that the hash need not ask each time whether there is a secret. */
__attribute__((constructor)) static void draw_first_secret(void)
{
    draw_secret(g_rand_new()); /* which seeds itself from /dev/urandom */
}

void bytes_hash_seed(uint64_t seed)
{
    draw_secret(g_rand_new_with_seed_array((guint32[]){seed, seed >> 32}, 2));
}

static guint hash_key(const void *key)
{
    return bytes_hash(*(const Bytes *)key);
}

static gboolean same_key(const void *a, const void *b)
{
    return bytes_equal(*(const Bytes *)a, *(const Bytes *)b);
}

GHashTable *bytes_table_new(GDestroyNotify free_key, GDestroyNotify free_value)
{
    return g_hash_table_new_full(hash_key, same_key, free_key, free_value);
}
