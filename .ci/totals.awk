# Adds up what the test runners reported in the stages' logs, and exits with 1 if anything failed.
# A stage that reported no counts is one check; a stage that failed has at least one failure.

function count(word) {
    return match($0, "[0-9]+ " word) ? substr($0, RSTART, RLENGTH) + 0 : 0
}

{ sub(/\r$/, "") }

# pytest, and the plain line of our own runners
/^[= ]*[0-9]+ (passed|failed|skipped|errors?).* in [0-9.]+s/ || /^([a-z]+: )?[0-9]+ passed, [0-9]+ failed/ {
    passed += count("passed"); failed += count("failed") + count("error"); skipped += count("skipped")
}

# meson test
/^Ok: +[0-9]+/ { passed += $2 }
/^(Fail|Timeout): +[0-9]+/ { failed += $2 }
/^Skipped: +[0-9]+/ { skipped += $2 }

# node --test
/^(#|ℹ) pass [0-9]+$/ { passed += $3 }
/^(#|ℹ) fail [0-9]+$/ { failed += $3 }
/^(#|ℹ) skipped [0-9]+$/ { skipped += $3 }

/^stage [a-z]+ ended with status [0-9]+ after/ {
    if ($6 != 0 && !failed)
        failed = 1
    if (!passed && !failed)
        passed = 1
    printf "%-9s %-6s %4d s  (%d ok, %d not ok, %d left out)\n", $2, failed ? "FAILED" : "ok", $8, passed, failed, skipped
    all_passed += passed; all_failed += failed; all_skipped += skipped
    passed = failed = skipped = 0
    stages++
}

END {
    # A log without its closing line belongs to a stage that was cut off.
    all_failed += ARGC - 1 - stages
    printf "%d passed, %d failed%s\n", all_passed, all_failed, all_skipped ? ", " all_skipped " skipped" : ""
    exit all_failed > 0
}
