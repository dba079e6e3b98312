# Rebase, stash and gc replace and delete much of .git.
setup() {
    git init -q -b main
    git config user.name Test
    git config user.email test@example.org
    echo 1 >a; git add -A; git commit -qm first
    git branch topic
    echo 2 >b; git add -A; git commit -qm second
}
act() {
    git switch -q topic
    echo 3 >c; git add -A; git commit -qm third
    echo dirty >>a; git stash -q
    git rebase -q main
    git stash pop -q
    git gc -q --prune=now
}
show() { git log --format=%s; git branch; git status --porcelain; git fsck --no-progress --no-dangling; }
