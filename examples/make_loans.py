"""Write loans.csv: generated loans with an identifier, a date, categories and gaps. No row is real."""

import csv
from pathlib import Path

import numpy as np

N_ROWS = 2_000
RISK_OF_PURPOSE = {"car": -0.5, "education": 0.0, "home repair": -1.0, "holiday": 1.0, "small business": 1.5}
RISK_OF_HOUSING = {"owns": -1.0, "mortgage": 0.0, "rents": 0.8}


def loan(number: int, rng: np.random.Generator) -> dict[str, object]:
    income = int(rng.lognormal(10.6, 0.45)) // 100 * 100
    amount = int(rng.lognormal(9.2, 0.6)) // 50 * 50
    purpose, housing = rng.choice(list(RISK_OF_PURPOSE)), rng.choice(list(RISK_OF_HOUSING))
    late_payments = rng.poisson(0.7)
    years_employed = round(rng.exponential(6), 1)
    income_withheld = rng.random() < 0.08
    risk = (
        RISK_OF_PURPOSE[purpose]
        + RISK_OF_HOUSING[housing]
        + 2 * np.log(amount / income)
        + 1.3 * late_payments
        + 1.5 * (years_employed < 2)
        + 1.5 * income_withheld
    )
    return {
        "loan_id": f"L{number:05}",
        "opened": np.datetime64("2022-01-01") + rng.integers(3 * 365),
        "amount": amount,
        "purpose": purpose,
        "income": "" if income_withheld else income,
        "housing": "" if rng.random() < 0.03 else housing,
        "years_employed": years_employed,
        "late_payments": late_payments,
        "repaid": "No" if risk + 0.6 * rng.logistic() > 0 else "Yes",
    }


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    loans = [loan(number, generator) for number in range(1, N_ROWS + 1)]
    with Path(__file__).with_name("loans.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(loans[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(loans)
