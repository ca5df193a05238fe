/* Completions for a command line, which the scripts in tools/package/completion/ ask for. */
#include "ir/target/target.h"
#include "tools/cli/help.h"
#include "tools/cli/table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool continues(const char *typed, const char *word, size_t length)
{
    return strlen(typed) <= length && strncmp(word, typed, strlen(typed)) == 0;
}

static void offer(const char *typed, const char *word, size_t length, const char *description)
{
    if (continues(typed, word, length))
        printf("%.*s\t%.*s\n", (int)length, word, (int)strcspn(description, "\n"), description);
}

static void offer_flags(const char *typed, const struct cli_flag *flags)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++) {
        for (const char *name = flag->names; *name; name += strspn(name, ", ")) {
            size_t length = strcspn(name, ",");
            offer(typed, name, length, flag->help);
            name += length;
        }
    }
}

static const char *chip_at(size_t index)
{
    return index < IR_CHIP_COUNT ? ir_chip_name((enum ir_chip)index) : NULL;
}

static const char *rule_at(size_t index)
{
    return index < IR_RULE_COUNT ? ir_rule_table[index].name : NULL;
}

static const struct cli_words standard_words[] = {{"CHIP", chip_at}, {"RULE", rule_at}, {0}};

/* `typed` is the end of `argument`. */
static void offer_value(const char *argument, const char *typed, const char *value, size_t length)
{
    if (continues(typed, value, length))
        printf("%.*s%.*s\n", (int)(typed - argument), argument, (int)length, value);
}

static void offer_meanings(const char *argument, const char *typed, const char *placeholder,
                           size_t length, const struct cli_words *table)
{
    for (const struct cli_words *words = table; words && words->placeholder; words++) {
        if (strlen(words->placeholder) != length ||
            !continues(words->placeholder, placeholder, length))
            continue;
        for (size_t i = 0; words->at(i); i++)
            offer_value(argument, typed, words->at(i), strlen(words->at(i)));
    }
}

/* Of "PASS|all", "all" is typed as it stands, and "PASS" stands for other words. */
static void offer_values(const char *argument, const char *typed, const struct cli_flag *flag,
                         const struct cli_command *command)
{
    const char *comma = flag->kind == CLI_NAMES ? strrchr(typed, ',') : NULL;
    typed = comma ? comma + 1 : typed;
    for (const char *value = flag->value; value && *value; value += *value != '\0') {
        size_t length = strcspn(value, "|,");
        if (islower((unsigned char)*value))
            offer_value(argument, typed, value, length);
        offer_meanings(argument, typed, value, length, standard_words);
        offer_meanings(argument, typed, value, length, command->words);
        value += length;
    }
}

static void offer_commands(const char *typed, const struct cli_command *parent)
{
    for (const struct cli_command *const *command = parent->commands; *command; command++) {
        const char *word = cli_last_word((*command)->name);
        offer(typed, word, strlen(word), (*command)->summary);
    }
}

static void offer_word(const char *typed, const struct cli_command *command)
{
    const char *value;
    const struct cli_flag *flag = cli_find_flag(command, typed, &value);
    if (flag && value) {
        offer_values(typed, value, flag, command);
    } else if (*typed == '-') {
        for (const struct cli_group *group = command->groups; group && group->flags; group++)
            offer_flags(typed, group->flags);
        offer_flags(typed, cli_standard_flags);
    } else if (command->commands) {
        offer_commands(typed, command);
    }
}

void cli_print_completions(const struct cli_command *program, char *const *words, size_t count)
{
    const struct cli_command *command = program;
    const struct cli_flag *awaiting_value = NULL;
    for (size_t i = 0; command && i + 1 < count; i++) {
        if (awaiting_value) {
            awaiting_value = NULL;
        } else if (command->commands) {
            command = cli_find_command(command, words[i]);
        } else if (strcmp(words[i], "--") == 0) {
            return;
        } else {
            const char *value;
            const struct cli_flag *flag = cli_find_flag(command, words[i], &value);
            awaiting_value = flag && flag->kind != CLI_SWITCH && !value ? flag : NULL;
        }
    }
    const char *typed = words[count - 1];
    if (awaiting_value)
        offer_values(typed, typed, awaiting_value, command);
    else if (command)
        offer_word(typed, command);
}
