setup() {
    mkdir -p old/sealed old/empty into
    echo x >old/sealed/f
    echo y >old/tool
    ln -s ../missing old/dangling
    touch -d 2020-01-01 old/tool
    chmod 755 old/tool
    chmod 444 old/sealed/f
    chmod 555 old/sealed
}
act() { python3 -c 'import os; os.rename("old", "into/new")'; mkdir old; echo fresh >old/tool; }
show() { stat -c %Y into/new/tool; }
