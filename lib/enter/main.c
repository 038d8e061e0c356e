/* tpv-enter: our one program inside a container. It is linked statically, and so runs in any image.
 * See common/handoff/container.h. */
#include "common/base/notices.h"
#include "common/catalog/verdict.h"
#include "common/handoff/container.h"
#include "enter/enter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    const bool joins = argc == 2 && strcmp(argv[1], TPV_ENTER_JOIN) == 0;

    if (getenv(TPV_ENV_ENTER_HOLD))
        return tpv_enter_hold(argv);
    if (!joins && (argc != 2 || strcmp(argv[1], TPV_ENTER_SERVE) != 0)) {
        fputs(TPV_ENTER_PROGRAM " is started by libtpvalidate; run tp-validate.\n", stderr);
        return TPV_EXIT_USAGE;
    }
    tpv_notices_ignore(NULL);

    const int status = joins ? tpv_enter_join() : 0;
    return status ? status : tpv_enter_serve();
}
