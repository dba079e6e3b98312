setup() { echo x >locked; }
act() { echo y >>locked; mkdir closed; echo z >closed/f; chmod 000 locked closed/f closed; }
show() { stat -c '%a %n' locked closed; chmod 700 locked closed closed/f; cat locked closed/f; }
