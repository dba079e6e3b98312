setup() { head -c 70000 /dev/zero | tr '\0' '\377' >blob; }
act() {
    truncate -s 8M holes
    printf 'x' | dd of=holes bs=1 seek=4000000 conv=notrunc status=none
    printf '\0\1' | dd of=blob bs=1 seek=66000 conv=notrunc status=none
}
show() { [ "$(stat -c %b holes)" -lt 1000 ] && echo sparse; }
