worker_program = disabler()
