stage_jobs_dep = disabler()
