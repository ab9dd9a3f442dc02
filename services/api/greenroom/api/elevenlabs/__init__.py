"""The routes of ElevenLabs' agent-testing API, under /v1/convai."""
