/* Finds the passages in packed records; passages.py says what one is.
 *
 * It is only a short cut, for readers. It knows plain records just as a daemon packs them, field by field, and leaves
 * any other message to Python. Anyone can publish one, so every read is checked. Only module.c knows of Python. */
#pragma once

#include "../../common/native/span.h"

/* A passage costs its readers about as much as SHORTEST records. */
enum { SHORTEST = 8, MOST_FORMS = 32 };

/* The items of a `records` list, and those of its `data` lists unless the tensors are to go without their bytes. */
typedef struct {
    Span records, pieces;
    bool has_pieces;
} Message;

/* Between two records: the offsets in both lists, and how many records and tensors came before. */
typedef struct {
    size_t record, piece, count, tensors;
} Place;

/* Tensors that are alike but for their address and values. `example` is the first of them. */
typedef struct {
    Span example, kind, layout;
    size_t dumps;
} Form;

typedef struct {
    Place start, end;
    uint64_t last_n;
    /* The lines, and as u64 the `n` of each, and each stamp's desc and cycle. Five doubles a tensor: its form's number,
     * its `n`, and its min, max and mean. No column of a message takes more room than its records. */
    Out text, line_ns, descs, cycles, figures;
    Form forms[MOST_FORMS];
    size_t form_count;
    /* What the next line and the next stamp must go on from. */
    bool has_heads, takes_stamps;
    uint64_t entry, cycle;
} Passage;

typedef enum { FOUND, NO_MORE, NOT_PLAIN } Outcome;

/* Searches from `at`, and moves it to the passage's end, or with NO_MORE to the message's. */
Outcome find_passage(const Message *message, Place *at, Passage *passage);
