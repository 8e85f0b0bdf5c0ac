"""What a request does, as steps across subjects. Each takes a typed draft or patch."""
