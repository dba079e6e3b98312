sbxctl_program = disabler()
