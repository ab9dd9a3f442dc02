"""ElevenLabs' agent-testing API, translated onto the same operations as every other door."""
