format_version: 2.0.0
model_files:
  conversion: {language: sbml, location: model.xml}
parameter_files: [parameters.tsv]
observable_files: [observables.tsv]
measurement_files: [measurements.tsv]
