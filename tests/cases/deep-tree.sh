setup() { mkdir -p "old$(printf '/d%.0s' {1..60})"; }
act() {
    rm -r old
    deep=new$(printf '/directory%.0s' {1..100})
    mkdir -p "$deep"
    echo x >"$deep/$(printf 'n%.0s' {1..255})"
}
