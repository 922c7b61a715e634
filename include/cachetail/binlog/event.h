/* Raw binlog events of MySQL 5.7 and later, or MariaDB, in; classified events out. */
#pragma once

#include "cachetail/base/bytes.h"

typedef enum {
    EVENT_UNKNOWN,    /* may have changed anything */
    EVENT_ROTATE,     /* .position: where the next event lies */
    EVENT_FORMAT,     /* .format: the first event of a file */
    EVENT_HEARTBEAT,  /* .position: how far the server has read, skipped events included */
    EVENT_GTID,       /* .gtid: starts a transaction */
    EVENT_QUERY,      /* .query */
    EVENT_XID,        /* commits a transaction */
    EVENT_XA_PREPARE, /* .xa_prepare: ends the first half of an XA transaction */
    EVENT_TABLE_MAP,  /* .table_map */
    EVENT_ROWS,       /* .rows */
    EVENT_INCIDENT,   /* the server changed data and could not log it */
    EVENT_IGNORABLE,  /* changes no data */
    EVENT_CORRUPT,    /* .reason; may have changed anything, and its header may be wrong too */
} EventKind;

typedef struct {
    Bytes file;
    uint64_t offset; /* the older heartbeat has only the low 32 bits */
} EventPosition;

typedef struct {
    bool mariadb;
} FormatEvent;

typedef enum {
    GTID_EVENT_ANONYMOUS, /* MySQL without GTIDs */
    GTID_EVENT_MYSQL,
    GTID_EVENT_MARIADB,
} GtidEventKind;

typedef struct {
    GtidEventKind kind;
    uint64_t number; /* MySQL's transaction number, or MariaDB's sequence number */

    /* MySQL */
    uint8_t uuid[16];
    const char *tag;     /* "" if it has none */
    int64_t commit_time; /* on this server, since 1970; 0 if not logged */

    /* MariaDB, which logs no BEGIN */
    uint32_t domain;
    uint32_t server;
    bool standalone; /* one statement follows, and no COMMIT */
    bool xa_prepare; /* the transaction ends with EVENT_XA_PREPARE */
    bool no_effect;  /* the ALTER that follows has only started, or was rolled back */
} GtidEvent;

typedef struct {
    Bytes database;      /* the session's default, in UTF-8; may be empty */
    Bytes text;          /* in `charset` */
    const char *charset; /* the client's, such as "latin1"; NULL if not logged or not known */
    bool ansi_quotes;
    bool no_backslash_escapes;
    bool strict; /* either of the strict modes */
    /* Nothing follows the character set, where MySQL lists the databases that a client wrote. */
    bool lists_no_writes;
} QueryEvent;

typedef struct {
    bool one_phase;  /* XA COMMIT ... ONE PHASE: this event is the commit */
    const char *xid; /* as XA COMMIT is logged: X'6162',X'',1 with lower-case digits */
} XaPrepareEvent;

typedef struct {
    uint64_t table_id;
    Bytes database; /* both in UTF-8, and followed by a NUL */
    Bytes table;
    Bytes body; /* for table_map_parse(); equal bodies describe equal columns */
} TableMapEvent;

typedef enum {
    ROWS_INSERT,
    ROWS_UPDATE,
    ROWS_DELETE,
} RowsAction;

typedef struct {
    RowsAction action;
    uint64_t table_id;
    bool no_foreign_key_checks; /* so it cascades nowhere; logged cascades have it set too */
    bool cascades_logged;       /* what foreign keys changed has row events of its own */
    bool partial_json;
    uint64_t column_count;
    Bytes before_columns; /* bitmaps of the columns in each image; empty if there is no image */
    Bytes after_columns;
    Bytes data; /* for row_reader_start(); may be empty, with or without a row in it */
} RowsEvent;

typedef struct {
    EventKind kind;
    uint8_t type;      /* the server's number for it, for messages */
    int64_t timestamp; /* when the statement began, since 1970, in whole seconds; may be 0 */
    uint32_t server_id;
    /* The low 32 bits of the offset after the event. It is 0 in some that the server makes up, and
     * inside MariaDB 11.4's transactions. Events from a payload have the payload's. */
    uint32_t end_position;
    uint32_t size; /* in the file. Of a payload's events, the first has it all and the rest 0. */
    uint16_t flags;
    bool artificial; /* made up for this connection, so it takes no room in the file */
    bool in_payload; /* from a compressed transaction */
    union {
        EventPosition position;
        FormatEvent format;
        GtidEvent gtid;
        QueryEvent query;
        XaPrepareEvent xa_prepare;
        TableMapEvent table_map;
        RowsEvent rows;
        const char *reason; /* a constant */
    };
} Event;

typedef struct EventDecoder EventDecoder;

/* One for each connection. `checksums` says whether it negotiated CRC32, which holds until the
 * first format description. */
EventDecoder *event_decoder_new(bool checksums);
void event_decoder_free(EventDecoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EventDecoder, event_decoder_free)

/* Takes one event, header first. Its bytes must stay until event_decoder_next() returns false. */
void event_decoder_feed(EventDecoder *decoder, Bytes raw);

/* Yields at least one event for each one fed, and many for a compressed transaction. What `event`
 * points to lasts until the next call. */
bool event_decoder_next(EventDecoder *decoder, Event *event);
