def test_removing_the_marker_does_not_undo_a_lock(own_fb):
    own_fb.run("lock")
    own_fb.stop()
    (own_fb.home / "locked").unlink()
    assert "fb unlock" in own_fb.run("secret", "list", status=125).stderr
    own_fb.admin("unlock")
    own_fb.stop()
    own_fb.run("secret", "list")
