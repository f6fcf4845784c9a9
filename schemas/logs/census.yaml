# UCI Census-Income (KDD), with the two labels of the MMoE and PLE papers: a high income, and
# never having married. The survey's weight is left out.
columns:
  [age, worker_class, industry_code, occupation_code, education, hourly_wage, enrolled,
   marital_status, industry, occupation, race, hispanic, sex, union_member, unemployment_reason,
   employment, capital_gains, capital_losses, dividends, tax_status, previous_region,
   previous_state, household_detail, household_summary, survey_weight, metro_change, region_change,
   move_within_region, same_house, sunbelt, employer_size, parents_present, father_country,
   mother_country, birth_country, citizenship, own_business, veteran_form, veteran_benefits,
   weeks_worked, year, income]
labels:
  income: {column: income, positive: ["50000+."], negative: ["- 50000."]}
  never_married: {column: marital_status, positive: [Never married]}
missing: "?"
split: random
features:
  - numeric: [age, employer_size, weeks_worked]
  - numeric: [hourly_wage, capital_gains, capital_losses, dividends]
    quantiles: 1000  # Nine values in ten are 0, which leaves few quantiles for the rest.
  - categorical:
      [worker_class, industry_code, occupation_code, education, enrolled, industry, occupation,
       race, hispanic, sex, union_member, unemployment_reason, employment, tax_status,
       previous_region, previous_state, household_detail, household_summary, metro_change,
       region_change, move_within_region, same_house, sunbelt, parents_present, father_country,
       mother_country, birth_country, citizenship, own_business, veteran_form, veteran_benefits,
       year]
