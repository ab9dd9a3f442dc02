"""Operations that publish and activate releases, and the `check` call that pipelines make."""
