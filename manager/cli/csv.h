/* Cells of a CSV file, as new strings. Pure. */
#pragma once

/* A name. One that a spreadsheet would take for a formula, a number, a date or a truth value gets an
 * apostrophe before it. So does one that starts with an apostrophe, so that a program can take one off again.
 */
char *csv_text(const char *text);
/* In plain decimals, with all the digits that it takes to read the same number back. */
char *csv_number(double number);
