"""These pure functions translate ElevenLabs' agents, tools and tests into the parts of a Greenroom document."""
