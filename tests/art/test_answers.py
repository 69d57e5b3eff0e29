"""Real art still gives the answers that tests/framework/test_like_art.py holds ours to."""

import json
from pathlib import Path

from support import probes


def test_the_stored_answers_are_arts(art):
    answers = {}
    for name in probes.JOBS:
        Path("art.fcl").write_text(f"{probes.ART_SOURCE}\n{probes.job_text(name)}")
        done = art.run("art", "-c", "art.fcl")
        answers[name] = probes.answer(done.returncode, done.stdout)
    fresh = Path("answers.json").absolute()
    fresh.write_text(json.dumps(answers, indent=1) + "\n")
    assert answers == json.loads(probes.ANSWERS.read_text()), f"this art's are in {fresh}"
