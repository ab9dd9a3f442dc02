"""Queries on what ElevenLabs' clients have stored."""
