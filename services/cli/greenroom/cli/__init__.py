"""The `greenroom` command. It loads a server only when asked to run one."""
