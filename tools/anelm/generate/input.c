/* A paste is known in two ways. Most terminals bracket it with escapes once they are asked to. On
 * the others, it is the only way for more to be waiting at the very moment that a line ends. */
#include "tools/anelm/generate/input.h"

#include "ir/support/vec.h"

#include <errno.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#define BRACKETS_ON "\033[?2004h"
#define BRACKETS_OFF "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END L"\033[201~"
#define SEND "\033[202~" /* A key that no terminal has, for libedit's own end of a line. */

enum { CTRL_D = 4, HISTORY_MESSAGES = 500, PASTE_GAP_MS = 20 };

struct input {
    char *message;
    size_t capacity;
    /* These are NULL for a pipe. */
    FILE *screen;
    EditLine *editor;
    History *history;
    bool has_brackets;
};

static bool is_waiting(void)
{
    struct pollfd in = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&in, 1, PASTE_GAP_MS) > 0 && in.revents == POLLIN;
}

/* What has been pasted so far. */
struct paste {
    IR_VEC(wchar_t) text;
    wchar_t line_end; /* The last character, if it ended a line by itself. */
    bool failed;
};

/* CR, LF and the two together each end one line. The terminal may have swapped them. */
static void add_pasted(struct paste *paste, wchar_t c)
{
    bool ends_line = c == L'\r' || c == L'\n';
    bool is_second = ends_line && paste->line_end && c != paste->line_end;
    paste->line_end = ends_line && !is_second ? c : 0;
    if (c && !is_second)
        paste->failed |= !ir_vec_push(&paste->text, ends_line ? L'\n' : c);
}

static bool insert(EditLine *editor, struct paste *paste)
{
    bool ok = !paste->failed && ir_vec_push(&paste->text, L'\0') &&
              (!paste->text.items[0] || el_winsertstr(editor, paste->text.items) == 0);
    free(paste->text.items);
    return ok;
}

static unsigned char take_bracketed_paste(EditLine *editor, int key)
{
    (void)key;
    struct paste paste = {0};
    size_t end_length = wcslen(PASTE_END);
    for (wchar_t c; !paste.failed && el_wgetc(editor, &c) > 0;) {
        add_pasted(&paste, c);
        size_t count = paste.text.count;
        if (count >= end_length &&
            wmemcmp(paste.text.items + count - end_length, PASTE_END, end_length) == 0) {
            paste.text.count -= end_length;
            break;
        }
    }
    return insert(editor, &paste) ? CC_REFRESH : CC_ERROR;
}

/* A paste that ends with a line is sent, as a typed line is. */
static unsigned char take_line_end(EditLine *editor, int key)
{
    struct paste paste = {0};
    wchar_t c = (wchar_t)key;
    do
        add_pasted(&paste, c);
    while (is_waiting() && el_wgetc(editor, &c) > 0 && c != CTRL_D);
    bool is_sent = paste.text.count && paste.text.items[paste.text.count - 1] == L'\n';
    paste.text.count -= is_sent;
    if (!insert(editor, &paste))
        return CC_ERROR;
    if (is_sent)
        el_push(editor, c == CTRL_D ? SEND "\4" : SEND);
    return CC_REFRESH;
}

static char *prompt(EditLine *editor)
{
    (void)editor;
    return "> ";
}

/* Messages are UTF-8, and libedit drops what its locale cannot spell. */
static void use_utf8(void)
{
    static const char *const locales[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < sizeof locales / sizeof *locales; i++) {
        if (setlocale(LC_CTYPE, locales[i]) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0)
            return;
    }
}

/* libedit edits only on a terminal, which stderr may not be. */
static FILE *open_screen(void)
{
    const char *name = isatty(STDERR_FILENO) ? NULL : ttyname(STDIN_FILENO);
    FILE *screen = name ? fopen(name, "we") : NULL;
    return screen ? screen : stderr;
}

static bool open_editor(struct input *input)
{
    use_utf8();
    const char *terminal = getenv("TERM");
    input->has_brackets = terminal && strcmp(terminal, "dumb") != 0;
    input->screen = open_screen();
    input->history = history_init();
    EditLine *editor = input->editor = el_init("anelm", stdin, input->screen, stderr);
    if (!editor || !input->history)
        return false;
    history(input->history, &(HistEvent){0}, H_SETSIZE, HISTORY_MESSAGES);
    el_set(editor, EL_HIST, history, input->history);
    el_set(editor, EL_PROMPT, prompt);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    /* el_set would copy these strings, and never free them. */
    el_wset(editor, EL_ADDFN, L"paste", L"Insert a bracketed paste", take_bracketed_paste);
    el_wset(editor, EL_ADDFN, L"line-end", L"Send, unless a paste goes on", take_line_end);
    el_set(editor, EL_BIND, PASTE_START, "paste", NULL);
    el_set(editor, EL_BIND, "\r", "line-end", NULL);
    el_set(editor, EL_BIND, "\n", "line-end", NULL);
    el_set(editor, EL_BIND, SEND, "ed-newline", NULL);
    el_set(editor, EL_BIND, "\t", "ed-insert", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    return true;
}

struct input *input_open(void)
{
    struct input *input = calloc(1, sizeof *input);
    if (!input || !isatty(STDIN_FILENO) || open_editor(input))
        return input;
    input_close(input);
    return NULL;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    if (input->editor)
        el_end(input->editor);
    if (input->history)
        history_end(input->history);
    if (input->screen && input->screen != stderr)
        (void)fclose(input->screen);
    free(input->message);
    free(input);
}

bool input_is_terminal(const struct input *input)
{
    return input->editor != NULL;
}

static void set_brackets(const struct input *input, const char *escape)
{
    fputs(input->has_brackets ? escape : "", input->screen);
    fflush(input->screen);
}

static ssize_t edit(struct input *input)
{
    int count;
    set_brackets(input, BRACKETS_ON);
    const char *text = el_gets(input->editor, &count);
    int cause = count < 0 ? errno : 0;
    set_brackets(input, BRACKETS_OFF);
    free(input->message);
    input->message = text ? strdup(text) : NULL;
    if (!input->message) {
        errno = text ? ENOMEM : cause;
        return -1;
    }
    size_t length = strlen(input->message);
    while (length && input->message[length - 1] == '\n')
        input->message[--length] = '\0';
    if (length)
        history(input->history, &(HistEvent){0}, H_ENTER, input->message);
    return (ssize_t)length;
}

ssize_t input_read(struct input *input, char **out_message)
{
    ssize_t length =
        input->editor ? edit(input) : getline(&input->message, &input->capacity, stdin);
    if (length < 0 && !input->editor && !ferror(stdin))
        errno = 0;
    *out_message = input->message;
    return length;
}
