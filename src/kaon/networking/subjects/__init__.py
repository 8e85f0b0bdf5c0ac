"""The rules of each subject. One imports only the model and the subjects below it."""
