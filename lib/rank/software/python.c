#include "rank/software/python.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_python(const char *path)
{
    const char *name = basename(path);

    return strncmp(name, "python", 6) == 0 && !name[6 + strspn(name + 6, "0123456789.t")];
}

bool tpv_python_of_prefix(const char *prefix, tpv_path interpreter)
{
    if (!prefix || !*prefix || access(prefix, F_OK) < 0)
        return false;
    snprintf(interpreter, sizeof(tpv_path), "%s/bin/python", prefix);
    return true;
}

bool tpv_python_of_program(const char *program, tpv_path interpreter)
{
    char head[1024], *rest;

    tpv_text_copy(interpreter, sizeof(tpv_path), program);
    if (tpv_file_bytes(head, sizeof head, program) < 2 || strncmp(head, "#!", 2) != 0)
        return is_python(program);

    /* Where the interpreter's path is too long for the first line, pip and uv start it through sh.
     */
    const char *second = head + strcspn(head, "\n");
    if (strncmp(second, "\n'''exec' ", 10) == 0) {
        tpv_path_up(interpreter);
        return tpv_path_exists(interpreter, "%s/python", interpreter);
    }
    head[second - head] = '\0';

    const char *word = strtok_r(head + 2, " \t\r", &rest);
    if (word && strcmp(basename(word), "env") == 0)
        while ((word = strtok_r(NULL, " \t\r", &rest)) && (*word == '-' || strchr(word, '=')))
            continue;
    return word && is_python(word) && tpv_path_of_command(interpreter, word);
}

static const char *value_of(const char *const *words, const char *letter, const char *name)
{
    for (; *words; words++) {
        if (strcmp(*words, letter) == 0 || strcmp(*words, name) == 0)
            return words[1];
        if (strncmp(*words, name, strlen(name)) == 0 && (*words)[strlen(name)] == '=')
            return *words + strlen(name) + 1;
        if (is_python(*words))
            break;
    }
    return NULL;
}

static bool of_uv(const char *const *words, tpv_path interpreter)
{
    const char *project = value_of(words, "--directory", "--project");
    tpv_path folder, found;

    if (tpv_python_of_prefix(getenv("UV_PROJECT_ENVIRONMENT"), interpreter))
        return true;
    if (!realpath(project ? project : ".", folder))
        return false;
    for (; strchr(folder, '/'); tpv_path_up(folder))
        if (tpv_path_exists(found, "%s/.venv", folder))
            return tpv_python_of_prefix(found, interpreter);
    return false;
}

static bool of_conda(const char *const *words, tpv_path interpreter)
{
    static const struct {
        const char *variable, *below;
    } places[] = { { "CONDA_ENVS_PATH", "" },
                   { "MAMBA_ROOT_PREFIX", "/envs" },
                   { "HOME", "/.conda/envs" } };
    const char *name = value_of(words, "-n", "--name");
    tpv_path root, found;

    if (!name)
        return tpv_python_of_prefix(value_of(words, "-p", "--prefix"), interpreter);
    if (tpv_path_of_command(found, words[0]) && realpath(found, root)) {
        tpv_path_up(root);
        if (tpv_path_exists(found, "%s/../envs/%s", root, name))
            return tpv_python_of_prefix(found, interpreter);
    }
    for (size_t i = 0; i < TPV_COUNT(places); i++)
        if (getenv(places[i].variable) &&
            tpv_path_exists(found, "%s%s/%s", getenv(places[i].variable), places[i].below, name))
            return tpv_python_of_prefix(found, interpreter);
    return false;
}

bool tpv_python_of_runner(const char *const *words, tpv_path interpreter)
{
    const char *runner = basename(words[0]);

    if (strcmp(runner, "uv") == 0)
        return of_uv(words, interpreter);
    return tpv_text_lists("conda,mamba,micromamba", runner) && of_conda(words, interpreter);
}

/* As an installation from source, Red Hat and Debian lay it out. */
static void add_prefix(struct tpv_python *python, const char *prefix, const char *release)
{
    static const char *const layouts[][2] = {
        { "/local/lib64", "site" }, { "/local/lib", "site" }, { "/local/lib", "dist" },
        { "/lib64", "site" },       { "/lib", "site" },
    };
    char pattern[128];
    tpv_path found;

    for (size_t i = 0; i < TPV_COUNT(layouts); i++) {
        snprintf(pattern, sizeof pattern, "%s/%s/%s-packages", layouts[i][0], release,
                 layouts[i][1]);
        if (tpv_path_matches(found, prefix, pattern))
            tpv_strings_add(&python->folders, "%s", found);
    }
    if (tpv_path_exists(found, "%s/lib/python3/dist-packages", prefix))
        tpv_strings_add(&python->folders, "%s", found);
}

static void add_search_path(struct tpv_python *python)
{
    const char *list = getenv("PYTHONPATH");

    while (list && *list) {
        const int length = (int)strcspn(list, ":");

        tpv_strings_add(&python->folders, "%.*s", length ? length : 1, length ? list : ".");
        list += length + (list[length] == ':');
    }
}

static void add_users_own(struct tpv_python *python, const char *release)
{
    const char *base = getenv("PYTHONUSERBASE"), *home = getenv("HOME");
    const char *off = getenv("PYTHONNOUSERSITE");
    tpv_path found;

    if (!(off && *off) && (base || home) &&
        tpv_path_exists(found, "%s%s/lib/%s/site-packages", base ? base : home,
                        base ? "" : "/.local", release))
        tpv_strings_add(&python->folders, "%s", found);
}

void tpv_python_read(const char *interpreter, struct tpv_python *out)
{
    char settings[4096], release[32] = "python3*";
    tpv_path base;

    /* A virtual environment is known by the link, and an installation by what that leads to. */
    *out = (struct tpv_python){ 0 };
    if (!realpath(interpreter, base))
        tpv_text_copy(base, sizeof base, interpreter);
    if (is_python(base) && strchr(basename(base), '.'))
        tpv_text_copy(release, sizeof release, basename(base));
    tpv_path_up(base);
    tpv_path_up(base);
    tpv_text_copy(out->prefix, sizeof out->prefix, interpreter);
    tpv_path_up(out->prefix);
    tpv_text_append(out->prefix, sizeof out->prefix, "/..");

    add_search_path(out);
    if (tpv_file_text(settings, sizeof settings, "%s/pyvenv.cfg", out->prefix)) {
        add_prefix(out, out->prefix, release);
        if (!strstr(settings, "include-system-site-packages = true"))
            return;
    } else {
        tpv_text_copy(out->prefix, sizeof out->prefix, base);
    }
    add_users_own(out, release);
    add_prefix(out, base, release);
}

bool tpv_python_has(const struct tpv_python *python, const char *pattern, tpv_path out)
{
    for (int i = 0; i < python->folders.count; i++)
        if (tpv_path_matches(out, python->folders.list[i], pattern))
            return true;
    return false;
}
