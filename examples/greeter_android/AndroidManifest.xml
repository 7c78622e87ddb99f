<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="org.example.greeter">
  <application>
    <activity android:name=".MainActivity" android:exported="true" />
  </application>
</manifest>
