"""The one turn loop and its actions, written against the Model and World protocols."""
