// about: Expat parses documents with namespaces, entities and default attributes
// build: cc -g -O1 $SRC -lexpat -o app
// run: ./app
// needs: libexpat1-dev
#include "plant.h"
#include <expat.h>

static void count(void *total, const char *name, const char **attributes)
{
    *(long *)total += strlen(name) + (attributes[0] ? strlen(attributes[1]) : 0);
}

int main(void)
{
    static char text[20000];
    XML_Memory_Handling_Suite memory = {plant_malloc, plant_realloc, plant_free};
    long total = 0;
    for (int round = 0; round < 20; round++) {
        int length = sprintf(text, "<!DOCTYPE log [<!ENTITY host 'relay-%d'><!ATTLIST log level CDATA 'info'>]><log>", round);
        for (int i = 0; i < 40; i++)
            length += sprintf(text + length, "<p%d:entry%d xmlns:p%d='urn:part:%d' at%d='&host;'>", i % 6, i, i % 6, i, i % 9);
        for (int i = 39; i >= 0; i--)
            length += sprintf(text + length, "</p%d:entry%d>", i % 6, i);
        length += sprintf(text + length, "</log>");
        XML_Parser parser = XML_ParserCreate_MM(NULL, &memory, "|");
        XML_SetHashSalt(parser, 1);
        XML_SetUserData(parser, &total);
        XML_SetStartElementHandler(parser, count);
        for (int at = 0; at < length; at += 500)
            XML_Parse(parser, text + at, length - at < 500 ? length - at : 500, length - at <= 500);
        XML_ParserFree(parser);
    }
    return total == 0;
}
