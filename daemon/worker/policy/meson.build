policy_jobs_dep = disabler()
