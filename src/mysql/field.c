#include "field.h"

#define BINARY_CHARSET 63

typedef struct {
    SqlKind kind;
    ColumnType type; /* COLUMN_OTHER where any string of its length will do */
} Class;

static Class classify(const MYSQL_FIELD *field)
{
    switch (field->type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
        return (Class){SQL_NUMBER, COLUMN_INTEGER};
    case MYSQL_TYPE_NEWDECIMAL:
        return (Class){SQL_NUMBER, COLUMN_DECIMAL};
    case MYSQL_TYPE_FLOAT:
    case MYSQL_TYPE_DOUBLE:
    case MYSQL_TYPE_YEAR:
        return (Class){SQL_NUMBER, COLUMN_OTHER};
    case MYSQL_TYPE_DATE:
        return (Class){SQL_TEXT, COLUMN_DATE};
    case MYSQL_TYPE_TIME:
        return (Class){SQL_TEXT, COLUMN_OTHER};
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP:
        return (Class){SQL_TEXT, COLUMN_DATETIME};
    case MYSQL_TYPE_BIT:
        return (Class){SQL_BITS, COLUMN_OTHER};
    case MYSQL_TYPE_JSON:
        return (Class){SQL_JSON, COLUMN_OTHER};
    default:
        return (Class){field->charsetnr == BINARY_CHARSET ? SQL_BINARY : SQL_TEXT, COLUMN_OTHER};
    }
}

SqlKind field_kind(const MYSQL_FIELD *field)
{
    return classify(field).kind;
}

char *field_column_type(const MYSQL_FIELD *field)
{
    bool padded = field->flags & ZEROFILL_FLAG;
    const char *sign = padded                         ? " unsigned zerofill"
                       : field->flags & UNSIGNED_FLAG ? " unsigned"
                                                      : "";
    switch (classify(field).type) {
    case COLUMN_INTEGER:
        return g_strdup_printf("bigint(%lu)%s", field->length, sign);
    case COLUMN_DECIMAL:
        if (padded) /* its length counts the point */
            return g_strdup_printf("decimal(%lu,%u)%s", field->length - (field->decimals > 0),
                                   field->decimals, sign);
        return g_strdup_printf("decimal(65,%u)", field->decimals);
    case COLUMN_DATE:
        return g_strdup("date");
    case COLUMN_DATETIME:
        return g_strdup_printf("datetime(%u)", field->decimals);
    default:
        if (field->charsetnr == BINARY_CHARSET)
            return g_strdup_printf("varbinary(%lu)", field->length);
        return g_strdup_printf("varchar(%lu)", field->length / 4);
    }
}
