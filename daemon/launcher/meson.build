launcher_program = disabler()
