"""Write made-up visits to an emergency ward beside this file, for triage.yaml and the manual's examples."""

from pathlib import Path

import numpy as np
import pandas as pd

COMPLAINTS = {"chest pain": 0.8, "cough": 0.2, "fever": 0.0, "sprain": -1.2}


def visits(count, random):
    """Each arrival tells more of who is admitted. Some get no blood test, and many no X-ray."""
    patient = random.integers(count * 3 // 4, size=count)
    age, sex = random.integers(18, 95, count)[patient], random.choice(["f", "m"], count)[patient]
    complaint = random.choice([*COMPLAINTS], count)
    infection, lung, chance = random.normal(size=(3, count))
    risk = (age - 55) / 25 + pd.Series(complaint).map(COMPLAINTS) + infection + lung + 0.5 * chance
    table = pd.DataFrame(
        {
            "visit": [f"V{n:04}" for n in range(count)],
            "patient": [f"P{n:04}" for n in patient],
            "age": age,
            "sex": sex,
            "complaint": complaint,
            "crp": np.exp(2.5 + infection + 0.3 * random.normal(size=count)).round(1),
            "wbc": np.exp(2.1 + 0.25 * infection + 0.15 * random.normal(size=count)).round(1),
            "opacity": (1 / (1 + np.exp(1 - lung))).round(2),
            "admitted": np.where(risk > 0.7, "yes", "no"),
        }
    )
    table.loc[random.random(count) < 0.2, ["crp", "wbc"]] = np.nan
    table.loc[random.random(count) < 0.4, "opacity"] = np.nan
    return table


if __name__ == "__main__":
    folder, random = Path(__file__).parent, np.random.default_rng(0)
    visits(2000, random).to_csv(folder / "visits.csv", index=False)
    visits(2000, random).to_csv(folder / "next-year.csv", index=False)
    visits(20, random).drop(columns="admitted").to_csv(folder / "new-cases.csv", index=False)
    print("Wrote visits.csv, next-year.csv and new-cases.csv. Next: mmt-ray check triage.yaml")
