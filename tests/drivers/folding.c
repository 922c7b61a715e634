/* Usage: folding COLLATION
 *
 * Reads lines of hex, and prints the folded form of each, in hex. */
#include "cachetail/binlog/folding.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    Folding folding = folding_of_collation(argv[1]);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) folded = g_string_new(NULL);
    for (char line[1024]; fgets(line, sizeof line, stdin) != NULL; putchar('\n')) {
        bytes_append_unhexed(g_string_truncate(text, 0), bytes_of_text(line));
        fold_text(folding, bytes_of_string(text), g_string_truncate(folded, 0));
        for (size_t i = 0; i < folded->len; i++)
            printf("%02x", (uint8_t)folded->str[i]);
    }
    return 0;
}
