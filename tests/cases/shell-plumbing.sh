setup() { printf 'b\na\n' >in; }
act() {
    diff <(sort in) in >differences || true
    { echo to-stdout >/dev/stdout; echo to-stderr >/dev/stderr; } 2>&1 | cat >streams
    head -c 8 /dev/urandom | wc -c >random
    yes | head -n 1 >pipe
    sleep 100 &
    kill $!
    wait $! || echo $? >status
}
