# UCI Adult (census income). Its test file ends each label with a full stop.
columns:
  - age
  - workclass
  - fnlwgt
  - education
  - education_num
  - marital_status
  - occupation
  - relationship
  - race
  - sex
  - capital_gain
  - capital_loss
  - hours_per_week
  - native_country
  - income
label:
  column: income
  positive: [">50K", ">50K."]
  negative: ["<=50K", "<=50K."]
missing: "?"
split: random
features:
  - numeric: [age, education_num, hours_per_week]
  - numeric: [capital_gain, capital_loss]
    quantiles: 1000  # Nine values in ten are 0, which leaves few quantiles for the rest.
  - categorical:
      [workclass, education, marital_status, occupation, relationship, race, sex, native_country]
  - cross: [education, occupation]
    hash_buckets: 1000
