#include "daemon/server/methods/tools.h"

#include "daemon/server/methods/methods.h"
#include "daemon/server/run/shell.h"

const struct method tool_methods[] = {
    {"shell.open", method_shell_open},
    {"shell.exec", method_shell_exec},
    {"shell.close", method_shell_close},
    {"file.read", method_file_read},
    {"file.write", method_file_write},
    {"file.list", method_file_list},
    {"file.stat", method_file_stat},
    {"file.remove", method_file_remove},
    {"approval.list", method_approval_list},
    {"approval.decide", method_approval_decide},
    {0},
};

void tools_stop(void)
{
    approvals_withdraw_all();
    shells_close_all();
}
