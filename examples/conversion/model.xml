<?xml version="1.0" encoding="UTF-8"?>
<!-- The share of a substance that has been converted: converted' = forward (1 - converted) - backward converted -->
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4">
  <model id="conversion">
    <listOfParameters>
      <parameter id="forward"/>
      <parameter id="backward"/>
      <parameter id="converted" value="0" constant="false"/>
    </listOfParameters>
    <listOfRules>
      <rateRule variable="converted">
        <math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply><minus/>
            <apply><times/><ci>forward</ci><apply><minus/><cn>1</cn><ci>converted</ci></apply></apply>
            <apply><times/><ci>backward</ci><ci>converted</ci></apply>
          </apply>
        </math>
      </rateRule>
    </listOfRules>
  </model>
</sbml>
